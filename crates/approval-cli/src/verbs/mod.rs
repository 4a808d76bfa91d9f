//! Each verb's arguments, and how it asks and answers.

pub mod act;
pub mod adapter;
pub mod coverage;
pub mod decide;
pub mod demo;
pub mod doctor;
pub mod execution;
pub mod exposure;
pub mod inbox;
pub mod init;
pub mod log;
pub mod manual;
pub mod payload;
pub mod policy;
pub mod protect;
pub mod request;
pub mod run;
pub mod setup;
pub mod show;
pub mod status;
pub mod vault;
pub mod verify;
pub mod wait;
