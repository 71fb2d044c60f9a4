"""What every route shares: reading requests, running work, answering, access and observation."""
