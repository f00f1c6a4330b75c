//! The OpenAPI document, which is gathered from the handlers, and the answer for what it does not list.

use std::sync::LazyLock;

use actix_web::{
    App, HttpRequest, HttpResponse, ResponseError,
    dev::HttpServiceFactory,
    get,
    http::header::{ALLOW, HeaderValue},
    web::{self, Json},
};
use serde_json::{Value, json};
use soloist_actors::{AlertName, AppId, Code, Name, Period};
use utoipa::OpenApi;
use utoipa_actix_web::{AppExt, OpenApiFactory, service_config::ServiceConfig};

use super::{Problem, Session, problem, routes};

/// Takes the one list of routes: the server does, and so does the document, once someone asks for it.
pub trait Routes {
    fn service(&mut self, handler: impl HttpServiceFactory + OpenApiFactory + 'static) -> &mut Self;
}

impl Routes for web::ServiceConfig {
    fn service(&mut self, handler: impl HttpServiceFactory + 'static) -> &mut Self {
        Self::service(self, handler)
    }
}

impl Routes for ServiceConfig<'_> {
    fn service(&mut self, handler: impl HttpServiceFactory + OpenApiFactory + 'static) -> &mut Self {
        Self::service(self, handler)
    }
}

#[derive(OpenApi)]
#[openapi(info(title = "Soloist"), components(schemas(Problem, AlertName, AppId, Name, Period)), security(("token" = [])))]
struct Base;

static DOCUMENT: LazyLock<Value> = LazyLock::new(|| {
    complete(
        App::new().into_utoipa_app().openapi(Base::openapi()).configure(|config| routes(config)).split_for_parts().1,
    )
});

/// Adds what all routes share: the token, and errors as problem documents.
fn complete(gathered: utoipa::openapi::OpenApi) -> Value {
    let mut spec = json!(gathered);
    spec["components"]["securitySchemes"] = json!({ "token": { "type": "http", "scheme": "bearer" } });
    // openapi-python-client reads a stream as one text, and raises unless its schema allows text. No value is both text
    // and a number, so for every other client this stays an event.
    let stream = &mut spec["paths"]["/v1/events/stream"]["get"]["responses"]["200"]["content"]["text/event-stream"];
    stream["schema"] = json!({ "anyOf": [stream["schema"], { "type": "string", "allOf": [{ "type": "integer" }, { "type": "string" }] }] });
    let schema = json!({ "schema": { "$ref": "#/components/schemas/Problem" } });
    let error =
        json!({ "description": "A problem, with a stable `code`", "content": { problem::CONTENT_TYPE: schema } });
    let paths = spec["paths"].as_object_mut().into_iter().flat_map(|paths| paths.values_mut());
    for (method, operation) in paths.filter_map(Value::as_object_mut).flatten() {
        // It shares its handler with GET, and ids must be unique.
        if method == "head" {
            operation["operationId"] = format!("head_{}", operation["operationId"].as_str().unwrap_or_default()).into();
        }
        if operation["responses"]["default"].is_null() {
            operation["responses"]["default"] = error.clone();
        }
    }
    spec
}

#[get("/openapi.json")]
pub async fn document(_: Session) -> Json<&'static Value> {
    Json(&DOCUMENT)
}

pub async fn no_route(_: Session, request: HttpRequest) -> HttpResponse {
    let Some(methods) = request.match_pattern().and_then(|pattern| DOCUMENT["paths"][pattern].as_object()) else {
        return Problem::new(Code::NotFound, "There is no such route. /openapi.json lists them.").error_response();
    };
    let allowed = methods.keys().map(|method| method.to_uppercase()).collect::<Vec<_>>().join(", ");
    let mut response =
        Problem::new(Code::MethodNotAllowed, format!("This path takes {allowed}. Use one of those.")).error_response();
    if let Ok(allowed) = HeaderValue::from_str(&allowed) {
        response.headers_mut().insert(ALLOW, allowed);
    }
    response
}
