//! `init` and `check`.

use std::{fs::OpenOptions, io::Write, os::unix::fs::OpenOptionsExt, path::Path, process::ExitCode};

use anyhow::{Result, anyhow};
use soloist_actors::check_stores;
use uuid::Uuid;

use super::show;
use crate::{
    config::{Config, DEFAULT_FILE},
    serve::PrivatePostgres,
};

pub fn init(file: Option<&Path>) -> Result<()> {
    let path = file.unwrap_or(Path::new(DEFAULT_FILE));
    // It will hold secrets.
    let created = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path);
    let mut file = created
        .map_err(|error| anyhow!("Cannot create {}: {error}. Name another file with --config.", path.display()))?;
    file.write_all(include_bytes!("../config/template.toml"))?;
    Ok(show::line(format_args!("Wrote {}. Edit it, then run `soloist check`.", path.display()))?)
}

pub async fn check(file: Option<&Path>) -> Result<ExitCode> {
    let config = Config::load(file)?;
    let stand_in = "postgres://private";
    config.assemble(Uuid::nil(), stand_in)?;
    let mut findings = vec![("config".to_owned(), Ok("valid".to_owned()))];
    let stores = check_stores(&config.settings(Uuid::nil(), stand_in), config.database_url.is_some()).await?;
    findings.extend(stores.into_iter().map(|(store, finding)| (store.to_owned(), finding)));
    if config.database_url.is_none() {
        let programs = PrivatePostgres::locate(&config.data_dir())
            .and_then(|private| private.check())
            .map_err(|error| error.to_string());
        findings.push(("postgres".into(), programs.map(|()| format!("private, in {}", config.data_dir().display()))));
    }
    for (key, program) in config.programs() {
        findings.push((key, program.defect().map_or_else(|| Ok(program.name().into_owned()), Err)));
    }
    if config.publish.as_ref().is_none_or(|publish| publish.command.is_none() && publish.url.is_none()) {
        show::line("note  [publish] has no command or url, so apps are deployed only by `soloist run`")?;
    }
    for name in &config.ignored {
        show::line(format_args!("note  {name} fits no key, and is ignored"))?;
    }
    for (what, finding) in &findings {
        match finding {
            Ok(text) => show::line(format_args!("ok    {what}: {text}"))?,
            Err(text) => show::line(format_args!("FAIL  {what}: {text}"))?,
        }
    }
    Ok(if findings.iter().all(|(_, finding)| finding.is_ok()) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
