"""Reads YAML and JSON files as people have them: kubeconfigs, saved objects, CRDs and rollout files."""

from upgate.documents.files import read_files
from upgate.documents.objects import parse_objects, read_objects
from upgate.documents.parse import parse_documents

__all__ = ["parse_documents", "parse_objects", "read_files", "read_objects"]
