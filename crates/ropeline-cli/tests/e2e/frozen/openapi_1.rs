//! A client that is generated from the OpenAPI document names its types after the schemas.

use crate::support::{Server, get};

#[tokio::test]
async fn the_schemas_of_the_first_release_keep_their_names() {
    let server = Server::start(&["--limit", "1/d"]);
    let document = get(server.api(), "/openapi.json", &[]).await.json();
    let names = "AdjustCall Amount Attributes CheckCall Cost Decision Done Error Outcome Refusal";
    for name in names.split(' ') {
        assert!(document["components"]["schemas"][name].is_object(), "{name}");
    }
    let admission = &document["paths"]["/v1/check"]["post"]["responses"]["200"]["content"];
    assert_eq!(admission["application/json"]["schema"]["$ref"], "#/components/schemas/Decision");
}
