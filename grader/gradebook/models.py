"""Submissions and results in the form in which they are stored."""

import functools
import hashlib
import unicodedata

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from grader.errors import UnreadableError
from grader.limits import Limits
from grader.result import CheckResult, Image, Result
from grader.submission.files import SubmissionFiles
from grader.submission.reader import Submission, parse_submission

# By file, then by cell number or line: nbformat's JSON for a list of outputs.
CellOutputs = dict[str, dict[int, bytes]]

# A colon does not occur in base64.
IMAGE_REFERENCE_PREFIX = "sha256:"


class EncodedSubmission(Struct, frozen=True):
    """`files` is keyed by SHA-256."""

    digest: str
    manifest: bytes
    files: dict[str, bytes]


class StoredSubmission(Struct, frozen=True):
    """Extracted files. `refused` has the reason per skipped file; `unreadable` the one for all."""

    name: str
    files: dict[str, bytes]
    refused: dict[str, str] = {}
    unreadable: str = ""

    def encode(self) -> EncodedSubmission:
        hashes = {path: hashlib.sha256(data).hexdigest() for path, data in self.files.items()}
        parts = (self.name, hashes, self.refused, self.unreadable)
        manifest = msgspec.json.encode(parts, order="sorted")
        files = {hashes[path]: data for path, data in self.files.items()}
        return EncodedSubmission(hashlib.sha256(manifest).hexdigest(), manifest, files)

    def compute_digest(self) -> str:
        return self.encode().digest

    def parse(self, limits: Limits) -> Submission:
        """Parse the files, or raise `UnreadableError`."""
        if self.unreadable:
            raise UnreadableError(self.unreadable)
        files = SubmissionFiles(limits)
        files.files, files.skipped = self.files, self.refused
        return parse_submission(self.name, files)


class EncodedResult(Struct, frozen=True):
    """The values to insert for one result. `images` is keyed by SHA-256."""

    submission: EncodedSubmission
    status: str
    result: bytes
    images: dict[str, bytes]
    outputs: bytes


def encode_result(
    submission: StoredSubmission, result: Result, outputs: CellOutputs
) -> EncodedResult:
    """Do all hashing and serialization for `Gradebook.insert_result`, in any process."""
    images = [image for _, check in result.checks() for image in check.images]
    return EncodedResult(
        submission.encode(),
        result.status,
        msgspec.json.encode(strip_image_data(result)),
        {hash_image(image): image.data.encode() for image in images},
        msgspec.msgpack.encode(outputs),
    )


def hash_image(image: Image) -> str:
    """Return the SHA-256 of the data of `image`, whether or not it was stripped."""
    if image.data.startswith(IMAGE_REFERENCE_PREFIX):
        return image.data.removeprefix(IMAGE_REFERENCE_PREFIX)
    return hashlib.sha256(image.data.encode()).hexdigest()


def strip_image_data(result: Result) -> Result:
    """Return a copy of `result` in which a reference replaces the data of each image."""

    def strip_check(check: CheckResult) -> CheckResult:
        images = [replace(i, data=IMAGE_REFERENCE_PREFIX + hash_image(i)) for i in check.images]
        return replace(check, images=images)

    exercises = [
        replace(exercise, checks=[strip_check(c) if c.images else c for c in exercise.checks])
        for exercise in result.exercises
    ]
    return replace(result, exercises=exercises)


# The marking index and the grade of a student are computed consecutively, from the same answers.
@functools.lru_cache(maxsize=32)
def compute_text_digest(answer: str) -> str:
    """Return a digest that is equal for texts that differ only in whitespace."""
    normalized = " ".join(unicodedata.normalize("NFC", answer).split())
    return hashlib.sha256(normalized.encode(errors="replace")).hexdigest()[:32]


def compute_answer_digest(check: CheckResult) -> str:
    """Return a digest of the answer's text and images, whether or not their data was stripped.

    Without images it is the text digest, which is the digest that schema 1 stored.
    """
    text_digest = compute_text_digest(check.answer or "")
    if not check.images:
        return text_digest
    return compute_text_digest(" ".join([text_digest, *map(hash_image, check.images)]))


class AnswerIdentity(Struct, frozen=True):
    """What a manual score is attached to. Answers with equal `digest` are identical."""

    digest: str
    text_digest: str
    image_count: int
    submission_sha256: str


def identify_answer(check: CheckResult, submission_sha256: str) -> AnswerIdentity | None:
    """Return the identity of an answer that a person must mark, and None for other checks."""
    if check.answer is None or check.status != "pending":
        return None
    digest = compute_answer_digest(check)
    text_digest = compute_text_digest(check.answer) if check.images else digest
    return AnswerIdentity(digest, text_digest, len(check.images), submission_sha256)
