"""For course authors: new courses, starters, verification and releases."""
