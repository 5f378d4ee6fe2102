"""Fixed-width records: TeraSort's and a mainframe's."""
