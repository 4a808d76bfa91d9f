//! The refund adapter as a plug-in.

fn main() -> std::process::ExitCode {
    approval_core::plugin::serve(approval_core::typed::Typed::new(refund_adapter::Refunds))
}
