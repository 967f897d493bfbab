"""Text formatting that every report format shares."""

import re

from grader.result import CheckResult, Hold, Notice, Result, SourceLocation

STATUS_LABELS = {
    "passed": "ok",
    "failed": "FAIL",
    "missing": "MISSING",
    "error": "ERROR",
    "limit": "LIMIT",
    "blocked": "blocked",
    "pending": "pending",
    "fault": "FAULT",
}
PUBLIC_ONLY_MESSAGE = "This score covers the public checks only; your instructor runs more."
NOT_A_ZERO_MESSAGE = "This is not your mistake, and not a zero."

# Controls, direction overrides, surrogates and the non-characters that XML forbids.
UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def escape_unprintable(text: str) -> str:
    """Escape the characters that a terminal or a log parser would interpret."""
    # GitHub's runner obeys `##[command]` anywhere in a line of a log.
    return UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text).replace("##[", "## [")


def format_points(value: float | None) -> str:
    return "-" if value is None else f"{round(value, 2):g}"


def format_count(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def format_headline(result: Result) -> str:
    if result.score is None:
        return f"Not graded: {result.reason}"
    pending = f", with {format_points(result.pending)} more to be marked" if result.pending else ""
    reason = f" ({result.reason})" if result.reason else ""
    return f"{format_points(result.score)} / {format_points(result.max_score)}{pending}{reason}"


def format_location(location: SourceLocation) -> str:
    return f"See {location}: `{location.code}`" if location.code else f"See {location}."


def format_feedback(check: CheckResult) -> str:
    """Format a check's message, location and hint as plain lines."""
    has_failed = check.status not in ("passed", "pending")
    location = format_location(check.place) if check.place and has_failed else ""
    return escape_unprintable("\n".join(filter(None, (check.message, location, check.hint))))


def format_hold(hold: Hold) -> str:
    return escape_unprintable(f"{hold.message} Your instructor decides whether this score stands.")


def find_repeated_message(result: Result) -> str:
    """Return the message that every check of an ungraded submission carries, or ""."""
    checks = [check for _, check in result.checks() if check.message]
    is_shared = len(checks) > 1 and len({check.message for check in checks}) == 1
    return checks[0].message if is_shared and not any(check.hint for check in checks) else ""


def format_notice(notice: Notice) -> str:
    return escape_unprintable(
        f"{notice.place}: {notice.message}" if notice.place else notice.message
    )
