//! Usage survives restarts, replication, failover and resharding.
