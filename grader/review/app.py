"""Create the Flask application: routing, templates, response headers and error pages."""

from collections.abc import Iterable
from datetime import datetime
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment
from wsgiref.util import shift_path_info

from flask import Flask, Response, render_template
from jinja2 import ChoiceLoader, PackageLoader, StrictUndefined
from werkzeug.exceptions import HTTPException

from grader.errors import GraderError
from grader.reports import html
from grader.reports.common import format_count
from grader.review import (
    class_pages,
    criteria_pages,
    marking_pages,
    similarity_pages,
    student_pages,
    work_pages,
)
from grader.review.forms import ValidationError, format_input_points
from grader.review.request_context import ASSIGNMENT_KEY, get_marker
from grader.review.state import ReviewState

PAGE_MODULES = (
    class_pages,
    criteria_pages,
    marking_pages,
    similarity_pages,
    student_pages,
    work_pages,
)
# Content that escaping and sanitizing missed still cannot run, load anything or submit a form.
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; connect-src 'self'; frame-src 'self'; "
        "style-src 'self' 'unsafe-inline'; img-src data:; form-action 'self'; base-uri 'none'; "
        "frame-ancestors 'none'"
    ),
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
# The key in the WSGI environment of the path above the assignments' prefixes.
ROOT_KEY = "grader.root"


class AssignmentRouter:
    """Serve a single assignment at `/`, or several at `/1/`, `/2/` and so on."""

    def __init__(self, application: WSGIApplication, assignment_count: int) -> None:
        self.application = application
        self.index_by_prefix = {str(index + 1): index for index in range(assignment_count)}

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        environ[ROOT_KEY] = environ.get("SCRIPT_NAME", "")
        prefix = environ.get("PATH_INFO", "").removeprefix("/").partition("/")[0]
        if len(self.index_by_prefix) == 1:
            environ[ASSIGNMENT_KEY] = 0
        elif prefix in self.index_by_prefix:
            environ[ASSIGNMENT_KEY] = self.index_by_prefix[prefix]
            shift_path_info(environ)
        return self.application(environ, start_response)


def create_app(state: ReviewState) -> Flask:
    app = Flask(__package__)
    app.config |= {"MAX_CONTENT_LENGTH": 1 << 20, "SEND_FILE_MAX_AGE_DEFAULT": 86_400}
    app.extensions["review"] = state
    app.wsgi_app = AssignmentRouter(app.wsgi_app, len(state.assignments))  # type: ignore[method-assign]
    shared = html.get_environment()
    app.jinja_options = {"undefined": StrictUndefined, "trim_blocks": True, "lstrip_blocks": True}
    app.jinja_env.loader = ChoiceLoader(
        [PackageLoader(__package__), PackageLoader("grader.reports")]
    )
    app.jinja_env.filters |= shared.filters | {
        "local_time": _format_local_time,
        "input_points": format_input_points,
        "student_count": lambda count: format_count(count, "student"),
    }
    app.jinja_env.globals |= shared.globals | {"state": state, "get_marker": get_marker}
    for module in PAGE_MODULES:
        app.register_blueprint(module.pages)

    @app.after_request
    def add_headers(response: Response) -> Response:
        for name, value in HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    @app.errorhandler(ValidationError)
    @app.errorhandler(GraderError)
    @app.errorhandler(HTTPException)
    def render_error(error: Exception) -> tuple[str, int]:
        message, status = str(error), error.status if isinstance(error, ValidationError) else 503
        if isinstance(error, HTTPException):
            message, status = error.description or "", error.code or 500
        return render_template("error.html", message=message), status

    for name in app.jinja_env.list_templates(["html", "css"]):
        app.jinja_env.get_template(name)
    return app


def _format_local_time(time: datetime) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M:%S %Z}"
