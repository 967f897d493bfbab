from grader.rubric import Exercise, Work, as_array, assert_entries

l0 = Exercise("L0", "The example by hand", points=10, names=["y", "dx", "lhs", "rhs"])

X = (1.0, 3.0, 0.0, 2.0)
G = (-1.0, 6.0, -2.0)


@l0.check(points=0, hint="y has one entry for each window, and dx one for each input.")
def shapes(student: Work) -> None:
    """y and dx have the shapes of g and x"""
    as_array(student.value("y"), (len(G),))
    as_array(student.value("dx"), (len(X),))


@l0.check(points=2, follows=["y"], hint="Multiply y and g entry by entry, and add up.")
def left_side(student: Work, reference: Work) -> None:
    """lhs is <y, g>"""
    assert_entries(student.value("lhs"), reference.vector("y") @ G)


@l0.check(points=2, follows=["dx"], hint="Multiply x and dx entry by entry, and add up.")
def right_side(student: Work, reference: Work) -> None:
    """rhs is <x, dx>"""
    assert_entries(student.value("rhs"), reference.vector("dx") @ X)
