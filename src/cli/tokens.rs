//! `token …`

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;
use reqwest::Method;
use serde_json::json;
use soloist_actors::{AppPattern, CreateToken, Name, NewToken, Period, Role, SlugPattern, Tenant, Token};

use super::{
    api::{ALL, Api, Limit},
    show,
};

#[derive(Subcommand)]
pub enum Command {
    /// Make a token, and print its secret
    Create {
        name: Name,
        /// read, publish, alert or admin
        #[arg(long)]
        role: Role,
        /// Limit it to these apps, with * for any text; may be repeated
        #[arg(long, alias = "app", value_delimiter = ',')]
        apps: Option<Vec<AppPattern>>,
        /// The slugs that it may take [default: those that follow from its apps]
        #[arg(long, alias = "slug", value_delimiter = ',')]
        slugs: Option<Vec<SlugPattern>>,
        /// Whose share of the builds its publishes count against
        #[arg(long)]
        tenant: Option<Tenant>,
        /// How long it lasts, such as 90d
        #[arg(long)]
        expires_in: Option<Period>,
    },
    /// List the tokens that were made at run time
    List(Limit),
    /// End a token, and all that were made with it
    Revoke { name: Name },
}

impl Command {
    pub async fn run(self, api: &Api) -> Result<ExitCode> {
        match self {
            Self::Create { name, role, apps, slugs, tenant, expires_in } => {
                let request = CreateToken { apps, slugs, tenant, expires_in, ..CreateToken::new(name, role) };
                let new: NewToken = api.write(Method::POST, &["tokens"], &request).await?;
                show::note(format_args!("Made the token {}. Its secret is shown only now.", new.token.name));
                api.print(&new, |new| new.secret.clone())
            }
            Self::List(limit) => {
                let page = api.list(&["tokens"], &ALL, limit.limit).await?;
                api.print_table(
                    &page,
                    ["NAME", "ROLE", "APPS", "SLUGS", "TENANT", "MADE BY", "EXPIRES", "LAST USED"],
                    row,
                )
            }
            Self::Revoke { name } => {
                api.send(api.request(Method::DELETE, &["tokens", name.as_str()])).await?;
                api.print(&json!({ "revoked": name }), |_| format!("Revoked {name}."))
            }
        }
    }
}

fn row(token: &Token) -> [String; 8] {
    let apps = token.apps.as_ref().map(|apps| Vec::from_iter(apps.iter().map(AppPattern::as_str)).join(","));
    let slugs = token.slugs.as_ref().map(|slugs| Vec::from_iter(slugs.iter().map(SlugPattern::as_str)).join(","));
    [
        token.name.to_string(),
        token.role.as_str().into(),
        apps.unwrap_or_else(|| "*".into()),
        show::or_dash(slugs),
        show::or_dash(token.tenant.as_ref()),
        token.created_by.clone(),
        show::or_dash(token.expires_at.map(show::time)),
        show::or_dash(token.last_used_at.map(show::time)),
    ]
}
