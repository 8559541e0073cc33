"""What each command does with its input once the flags are parsed, and the report that it writes."""
