//! Tests of the sandbox and the network policy.

#[path = "../support/mod.rs"]
mod support;

mod containment;
mod host_configurations;
mod net_client;
mod net_configurations;
mod net_proxy;
mod sandbox;
