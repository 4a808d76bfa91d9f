//! The webhook adapter as a plug-in.

fn main() -> std::process::ExitCode {
    approval_core::plugin::serve(webhook_adapter::Webhook)
}
