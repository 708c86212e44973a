//! Under any policy, a request that ends by its ticket leaves the same usage as one that ends by its permit.

use std::path::Path;

use ropeline::Cost;
use ropeline::unstable::{Tickets, block_on, compile, model_from_yaml};
use serde_json::json;

use crate::setting::at_noon;

const REQUEST: [(&str, &str); 9] = [
    ("method", "POST"),
    ("path", "/login"),
    ("host", "shop.example"),
    ("ip", "192.0.2.1"),
    ("user", "ada"),
    ("plan", "pro"),
    ("header.x-api-key", "k"),
    ("body.username", "Ada"),
    ("llm.input", "40"),
];
const RESPONSES: [[(&str, &str); 2]; 3] = [
    [("status", "200"), ("llm.output", "9")],
    [("status", "401"), ("bytes", "512")],
    [("status", "429"), ("header.retry-after", "3")],
];

pub fn run(data: &[u8]) {
    let Ok(model) = model_from_yaml(&String::from_utf8_lossy(data), Path::new("")) else { return };
    // These would open whichever file or URL the input names.
    if model.jwt.is_some() || !model.tables.is_empty() {
        return;
    }
    let Ok(policy) = compile(model) else { return };
    let [with_permits, with_tickets] = [(); 2].map(|()| at_noon(policy.clone()).build());
    let (tickets, cost) = (Tickets::of(&with_tickets), Cost::default());
    for response in &RESPONSES {
        let admission = with_permits.request(&REQUEST).admit().blocking();
        let (decision, ticket) = block_on(tickets.admit(&REQUEST, &cost, None, async |_| Ok(())));
        assert_eq!(json!(admission.as_ref().map_or_else(|no| no, |yes| yes.decision())), json!(decision));
        if let Ok(permit) = admission {
            permit.finish(response).blocking().unwrap();
        }
        if let Some(ticket) = ticket {
            assert!(block_on(tickets.finish(&ticket, response, &cost)).unwrap());
        }
    }
    assert_eq!(json!(with_permits.check(&REQUEST)), json!(with_tickets.check(&REQUEST)));
}
