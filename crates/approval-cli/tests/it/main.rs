//! The `approval` binary, driven as its users drive it.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod adapters;
mod bad_input;
mod browser;
mod browser_driver;
mod browser_firefox;
mod browser_flows;
mod caddy;
mod faults;
mod flags;
mod guided;
mod hook;
mod load;
mod mailpit;
mod manual;
mod mcp_proxy;
mod mcp_relay;
mod mcp_serve;
mod mcp_support;
mod misspelt;
mod outcomes;
mod oversight;
mod policy;
mod postgres;
mod promises;
mod releases;
mod replicas;
mod rules_everywhere;
mod serve;
mod serve_api;
mod serve_rig;
mod standing;
mod standing_inbox;
mod support;
mod tampering;
mod telegram;
mod telegram_rig;
mod telegram_setup;
mod telegram_stand_in;
mod telegram_trouble;
mod terminal;
mod verbs;
mod web;
mod web_login;
mod web_rig;
