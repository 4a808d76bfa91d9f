//! Encrypted credentials in the approval.md vault format.
