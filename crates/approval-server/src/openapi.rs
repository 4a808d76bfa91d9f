//! The API's description, made from its types.

use approval_core::{Value, json};
use schemars::{JsonSchema, SchemaGenerator, generate::SchemaSettings};

use crate::wire::*;

const ABOUT: &str = "An agent proposes exact bytes, and the server carries out what the policy or a human allows. \
    No route decides, attests, or returns a token or a credential. \
    Requests with unknown members are refused. Answers may gain members, states and codes.";

pub fn openapi() -> Value {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut document = Document { schemas: settings.into_generator(), paths: json!({}) };
    document.call::<ListAdapters>();
    document.call::<ReadPolicy>();
    document.call::<Propose>();
    document.call::<Wait>();
    document.call::<Withdraw>();
    document.call::<Start>();
    document.call::<Finish>();
    document.call::<Expose>();
    document.public::<Done>(HEALTH, "health", "Says whether the log and the vault can be read.");
    let ready = "Says whether a proposal could be taken now. If not, the status is 503 and the code is the reason.";
    document.public::<Done>(READY, "ready", ready);
    document.public::<Value>(OPENAPI, "openapi", "Returns this document.");
    json!({
        "openapi": "3.1.0",
        "info": {"title": "approval serve", "version": "1", "description": ABOUT},
        "security": [{"agentKey": []}],
        "paths": document.paths,
        "components": {
            "schemas": document.schemas.take_definitions(true),
            "securitySchemes": {
                "agentKey": {"type": "http", "scheme": "bearer", "description": "From `approval agent add NAME`."},
            },
        },
    })
}

struct Document {
    schemas: SchemaGenerator,
    paths: Value,
}

impl Document {
    fn call<C: Call>(&mut self) {
        let description = schemars::schema_for!(C).to_value()["description"].take();
        let mut operation = self.operation::<C::Answer>(C::PATH.trim_start_matches("/v1/"), description);
        if let Some(limit) = C::BODY {
            operation["requestBody"] = self.body::<C>(&format!("At most {limit} bytes."));
            operation["requestBody"]["required"] = json!(true);
        }
        self.paths[C::PATH][if C::BODY.is_some() { "post" } else { "get" }] = operation;
    }

    fn public<Answer: JsonSchema>(&mut self, path: &str, id: &str, description: &str) {
        self.paths[path]["get"] = self.operation::<Answer>(id, json!(description));
        self.paths[path]["get"]["security"] = json!([]);
    }

    fn operation<Answer: JsonSchema>(&mut self, id: &str, description: Value) -> Value {
        let responses =
            json!({"200": self.body::<Answer>("The answer."), "default": self.body::<Refused>("A refusal.")});
        json!({"operationId": id, "description": description, "responses": responses})
    }

    fn body<T: JsonSchema>(&mut self, description: &str) -> Value {
        json!({"description": description, "content": {"application/json": {"schema": self.schemas.subschema_for::<T>()}}})
    }
}
