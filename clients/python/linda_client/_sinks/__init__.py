"""Objects whose methods handle events, under guards that follow their fields."""
