"""This alone decides a status. It says what went wrong, and leaves the cause to locate/."""
