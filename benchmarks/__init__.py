"""The measurements behind docs/performance.md. They read /proc, so they need Linux."""
