"""Judging by projection relationships (PRISM, section IV-B), and what is learned from those judgements."""
