//! Routes for tokens.

use actix_web::{
    HttpResponse, delete, get,
    http::header,
    post,
    web::{Data, Json, Path},
};
use soloist_actors::{Code, CreateToken, ListTokens, Name, NewToken, Page, Paging, RevokeToken, Token};

use super::{Access, Answer, Body, Problem, Query, Routes, Session};

pub fn routes(config: &mut impl Routes) {
    config.service(create_token).service(list_tokens).service(revoke_token);
}

/// Make a token
#[utoipa::path(request_body = CreateToken, responses((status = 201, body = NewToken, description = "The token, with its secret")))]
#[post("/v1/tokens")]
async fn create_token(
    session: Session,
    access: Data<Access>,
    body: Body<CreateToken>,
) -> Result<HttpResponse, Problem> {
    if !access.has_tokens() {
        let cause = "With no configured tokens every caller is an admin, so a token would limit nothing.";
        return Err(Problem::new(Code::NotConfigured, format!("{cause} Add a [[tokens]] entry with the role admin.")));
    }
    Ok(HttpResponse::Created().insert_header((header::CACHE_CONTROL, "no-store")).json(session.send(body.0).await?))
}

/// List the tokens that were made at run time
#[utoipa::path(params(Paging), responses((status = 200, body = Page<Token>, description = "Tokens, by name")))]
#[get("/v1/tokens")]
async fn list_tokens(session: Session, paging: Query<Paging>) -> Answer<Page<Token>> {
    Ok(Json(session.send(ListTokens(paging.0)).await?))
}

/// Revoke a token, and all that were made with it
#[utoipa::path(params(("name" = Name, Path)), responses((status = 204, description = "Revoked")))]
#[delete("/v1/tokens/{name}")]
async fn revoke_token(session: Session, name: Path<Name>) -> Result<HttpResponse, Problem> {
    session.send(RevokeToken(name.into_inner())).await?;
    Ok(HttpResponse::NoContent().finish())
}
