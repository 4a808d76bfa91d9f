//! The `approval` binary, driven as its users drive it.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod faults;
mod guided;
mod hook;
mod mailpit;
mod mcp_proxy;
mod mcp_relay;
mod mcp_serve;
mod mcp_support;
mod postgres;
mod replicas;
mod releases;
mod support;
mod terminal;
mod adapters;
mod bad_input;
mod tampering;
mod verbs;
mod manual;
mod oversight;
mod telegram;
mod telegram_rig;
mod telegram_setup;
mod telegram_stand_in;
mod telegram_trouble;
mod load;
mod serve;
mod serve_api;
mod serve_rig;
mod browser;
mod browser_driver;
mod web;
mod web_login;
mod web_rig;
