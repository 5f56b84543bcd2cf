"""The index in an OpenSearch cluster, which several store processes can share."""

from perfstore.index.opensearch.cluster import SearchCluster
from perfstore.index.opensearch.engine import OpenSearchIndex

__all__ = ["OpenSearchIndex", "SearchCluster"]
