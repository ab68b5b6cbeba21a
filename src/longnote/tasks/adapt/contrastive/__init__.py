"""Fine-tuning an embedding model to tell which passages come from one patient."""
