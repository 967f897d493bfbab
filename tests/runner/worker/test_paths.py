"""Paths that work on a student's machine work in the worker."""

import sys
import unicodedata
import uuid
from pathlib import Path

import pytest
from support.workers import run_cells

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="paths are translated on Linux")

PREAMBLE = "import glob, os, shutil, subprocess, sys, numpy as np\nfrom pathlib import Path"
# Each writes under the directory D, and reads 7 back.
ROUND_TRIPS = {
    "open": "open(D + '/a', 'w').write('7'); result = open(D + '/a').read()",
    "pathlib": "Path(D, 'a').write_text('7'); (p,) = Path(D).glob('*'); "
    "result = p.read_text() if p == Path(D, 'a') else p",
    "walk": "os.makedirs(D + '/x/7'); result = os.path.relpath([*os.walk(D)][-1][0], D + '/x')",
    "shutil": "Path('a').write_text('7'); shutil.copy2('a', D); shutil.copytree(D, D + '2'); "
    "shutil.rmtree(D); result = open(shutil.move(D + '2/a', 'b')).read()",
    "chmod": "Path(D, 'a').write_text('7'); os.chmod(D + '/a', 0o644); os.chdir(D); "
    "result = open('a').read()",
    "numpy": "np.savetxt(D + '/a.gz', [7]); np.save(D + '/a', np.loadtxt(D + '/a.gz')); "
    "np.load(D + '/a.npy', mmap_mode='r').tofile(D + '/b'); result = int(np.fromfile(D + '/b')[0])",
    "pandas": "import pandas as pd; pd.DataFrame({'a': [7]}).to_csv(D + '/a.csv'); "
    "result = pd.read_csv(Path(D, 'a.csv')).a[0]",
    "torch": "import torch; torch.save(torch.tensor(7), f=D + '/a.pt'); "
    "result = torch.load(D + '/a.pt', mmap=True).item()",
    "savefig": "import matplotlib.pyplot as plt; plt.figure(figsize=(1, 1), dpi=7); "
    "plt.savefig(D + '/a.png'); result = len(plt.imread(D + '/a.png'))",
    "sqlite": "import sqlite3; result, = sqlite3.connect(D + '/a').execute('select 7').fetchone()",
    "shelve": "import shelve\nwith shelve.open(D + '/a') as s: s['a'] = 7\n"
    "result = shelve.open(D + '/a')['a']",
    "second interpreter": "Path(D, 'a').write_text('7'); "
    "Path('b.py').write_text(f'import os; os.rename({D + '/a'!r}, {D + '/b'!r})'); "
    "subprocess.run([sys.executable, 'b.py'], check=True); result = Path(D, 'b').read_text()",
    "shell": "!echo 7 > {D}/a\nresult = open(D + '/a').read().strip()",
    "shell cell": "%%bash -s {D} --out result\necho 7 > /tmp/a; tr -d '\\n' < $1/../a",
    "import": "Path(D, 'm.py').write_text('result = 7'); sys.path.append(D); from m import result",
}


@pytest.mark.parametrize("code", ROUND_TRIPS.values(), ids=ROUND_TRIPS)
def test_file_in_tmp_can_be_read_back(runtime, code):
    directory = f"/tmp/{uuid.uuid4()}"
    run = run_cells(runtime, PREAMBLE, f"D = {directory!r}; os.mkdir(D)", code, "print(result)")
    assert run.get_clean_stdout() == "7\n"
    assert not Path(directory).exists()


def test_tmp_is_private_to_each_worker(runtime):
    code = "print(os.listdir('/tmp')); Path('/tmp/a').touch(); print(os.listdir('/tmp'))"
    for _ in range(2):
        assert run_cells(runtime, PREAMBLE, code).get_clean_stdout() == "[]\n['a']\n"


def test_error_names_the_path_that_the_student_wrote(runtime):
    (error,) = run_cells(runtime, "open('/tmp/absent')").errors
    assert error.message == "[Errno 2] No such file or directory: '/tmp/absent'"


@pytest.mark.parametrize(
    "path",
    [
        "Data\\Café.txt",
        ".\\Data\\..\\Data\\Café.txt",
        "data/CAFÉ.TXT",
        unicodedata.normalize("NFD", "Data/Café.txt"),
        "/content/data\\café.txt",
    ],
)
def test_data_file_is_found_under_another_spelling(runtime, path):
    code = f"""
p = {path!r}
os.makedirs("data", exist_ok=True)
print(open(p).read(), np.loadtxt(p), Path(p).resolve().read_text(), os.path.isfile(p))"""
    run = run_cells(runtime, PREAMBLE, code, files={"Data/Café.txt": "7"})
    assert run.get_clean_stdout() == "7 7.0 7 True\n"


def test_new_files_keep_their_names(runtime):
    code = r"""
os.makedirs("out\\tables")
for name in ("C", "c", "out\\tables\\a", "$\\alpha$"): Path(name).write_text(name)
print(Path("C").read_text(), Path("c").read_text(), Path("$\\alpha$").read_text())
print(os.listdir("out/tables"), len(glob.glob("out\\tables\\*")))"""
    assert run_cells(runtime, PREAMBLE, code).get_clean_stdout() == "C c $\\alpha$\n['a'] 1\n"


def test_worker_is_not_mistaken_for_colab(runtime):
    run = run_cells(runtime, PREAMBLE, "print(os.path.exists('/content'))")
    assert run.get_clean_stdout() == f"{Path('/content').exists()}\n"


def test_ambiguous_spelling_is_not_found(runtime):
    (error,) = run_cells(runtime, "open('AB')", files={"Ab": "", "aB": ""}).errors
    assert error.name == "FileNotFoundError"


def test_wrapped_functions_behave_as_builtins(runtime):
    code = """
import pickle
class Store: remove = os.remove
Path("a").touch()
Store().remove("a")
print(pickle.loads(pickle.dumps(os.remove)) is os.remove, os.stat in os.supports_fd)"""
    assert run_cells(runtime, PREAMBLE, code).get_clean_stdout() == "True True\n"
