"""HAN and HTN, the two hierarchical networks that the identification study trains."""
