"""The Django project: what is stored, every change to it, and the pages."""
