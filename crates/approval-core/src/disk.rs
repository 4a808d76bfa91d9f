pub use approval_log::parts::replace_file;
