"""The review page: one HTML file in which a person corrects `blur`'s boxes, and saves them for `blur --boxes`."""
