"""The demo's pages are found by following links. List here those that only a form leads to."""

BEHIND_FORMS = [
    "/clusters/1/history/compare/?snapshot=1",
]
