use std::sync::Arc;

use approval_core::{Adapter, Approved, Code, Failure, Receipt, async_trait};
use approval_workspace::Registry;

use crate::scratch::Scratch;

struct Named(&'static str);

#[async_trait]
impl Adapter for Named {
    fn name(&self) -> &str {
        self.0
    }

    fn classes(&self) -> Vec<&str> {
        vec!["print"]
    }

    async fn act(&self, _: &Approved) -> Result<Receipt, Failure> {
        Err(Failure::refused("no-paper", "out of paper"))
    }
}

#[test]
fn any_adapter_can_be_added_unless_its_name_is_taken() {
    let (scratch, with) = (Scratch::attested(), |name| Registry::new(".".into()).unwrap().with(Arc::new(Named(name))));
    let (registry, gate) = (with("printer").unwrap(), &scratch.workspace.gate);
    assert_eq!(registry.held_names(gate).unwrap(), ["email", "agentmail", "printer"]);
    assert_eq!(registry.held(gate, "printer").unwrap().classes(), ["print"]);
    for taken in ["email", "run", "mcp", "hook"] {
        assert_eq!(with(taken).err().map(|refusal| refusal.code), Some(Code::Usage), "{taken}");
    }
}
