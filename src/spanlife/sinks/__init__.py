"""Where results go: metrics, notifications, the web port and the terminal."""
