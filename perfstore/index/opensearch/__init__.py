"""The index in an OpenSearch cluster, which several store processes can share."""

from perfstore.index.opensearch.cluster import Cluster
from perfstore.index.opensearch.engine import OpenSearchIndex

__all__ = ["Cluster", "OpenSearchIndex"]
