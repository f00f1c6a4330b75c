//! The OpenAPI document, which is gathered from the handlers, and the answer for what it does not list.

use actix_web::{
    HttpRequest, HttpResponse, ResponseError, get,
    http::header::{ALLOW, HeaderValue},
    web::{Data, Json},
};
use serde_json::{Value, json};
use soloist_actors::{AlertName, AppId, Code, Name, Period};
use utoipa::OpenApi;

use super::{Caller, Problem, problem};

#[derive(OpenApi)]
#[openapi(info(title = "Soloist"), components(schemas(Problem, AlertName, AppId, Name, Period)), security(("token" = [])))]
struct Base;

pub struct Document(Value);

pub fn base() -> utoipa::openapi::OpenApi {
    Base::openapi()
}

/// Adds what all routes share: the token, and errors as problem documents.
pub fn complete(gathered: utoipa::openapi::OpenApi) -> Document {
    let mut spec = json!(gathered);
    spec["components"]["securitySchemes"] = json!({ "token": { "type": "http", "scheme": "bearer" } });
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
    Document(spec)
}

#[get("/openapi.json")]
pub async fn document(_: Caller, spec: Data<Document>) -> Json<Value> {
    Json(spec.0.clone())
}

pub async fn no_route(_: Caller, request: HttpRequest, spec: Data<Document>) -> HttpResponse {
    let Some(methods) = request.match_pattern().and_then(|pattern| spec.0["paths"][pattern].as_object()) else {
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
