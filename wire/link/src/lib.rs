//! Keys, invites and the mutually authenticated QUIC link.
