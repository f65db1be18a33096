"""Each target, the sound inputs that its damaged ones start from, and the modules that guide it."""

from tests.fuzz import protocols, values

REWRITER = tuple(
    f"ivm.sql.{name}"
    for name in "parser dialect tokens literal_rows flink job_syntax model_syntax process_syntax".split()  # noqa: SIM905
)
TARGETS = {
    "messages": (protocols.messages, protocols.message_samples, "wire."),
    "copy": (protocols.copy, protocols.copy_samples, "wire."),
    "pgoutput": (protocols.pgoutput, protocols.pgoutput_samples, "wire."),
    "segments": (protocols.segments, protocols.segment_samples, "storage.trace"),
    "lmdb": (protocols.lmdb_pages, protocols.lmdb_samples, "storage.trees"),
    "text": (values.text_values, values.text_samples, "ivm.types"),
    "binary": (values.binary_values, values.binary_samples, "ivm.types"),
    "json": (values.json_documents, values.json_samples, "json."),
    "sql": (values.statements, values.statement_samples, REWRITER),
}
