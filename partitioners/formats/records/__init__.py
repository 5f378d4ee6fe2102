"""Records of bytes: TeraSort's, and a mainframe's of fixed or varying length."""
