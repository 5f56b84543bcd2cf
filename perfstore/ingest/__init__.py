"""Taking records in: uploads and files into the archive, and on into the index and roll-ups."""

from perfstore.ingest.reconciling import WINDOW, Progress, reading_of
from perfstore.ingest.retention import Retention
from perfstore.ingest.uploads import Uploads
from perfstore.ingest.writer import Writer

__all__ = ["WINDOW", "Progress", "Retention", "Uploads", "Writer", "reading_of"]
