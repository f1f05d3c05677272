"""One reader for each sort of question. A reader takes the terms that it has a use for, and no others."""
