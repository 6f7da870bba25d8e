//! The setup in monitoring/, with real servers, redis_exporter and Prometheus.
