"""Server-rendered pages. They parse, authorise and delegate; `dashboard.live` keeps them current."""
