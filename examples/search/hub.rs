//! Files from the Hugging Face Hub.

use std::path::PathBuf;

use anyhow::Result;
use hf_hub::api::sync::ApiBuilder;
use hf_hub::{Cache, Repo};

/// A file of a public model, which is downloaded once, into the cache that all of Hugging Face's tools share.
///
/// hf-hub's own download is not used: it needs headers on a ranged request, which some mirrors and proxies leave out.
pub fn fetch(model: &str, file: &str) -> Result<PathBuf> {
    let (cache, repository) = (Cache::from_env(), Repo::model(model.into()));
    if let Some(path) = cache.repo(repository.clone()).get(file) {
        return Ok(path);
    }
    eprintln!("Downloading {file} of {model}.");
    let api = ApiBuilder::from_env().build()?;
    let commit = api.repo(repository.clone()).info()?.sha;
    anyhow::ensure!(commit.bytes().all(|digit| digit.is_ascii_hexdigit()), "the Hub named the commit {commit:?}");
    let mut contents = Vec::new();
    let client = ureq::builder().try_proxy_from_env(true).build();
    client.get(&api.repo(repository.clone()).url(file)).call()?.into_reader().read_to_end(&mut contents)?;

    let path = cache.path().join(repository.folder_name()).join("snapshots").join(&commit).join(file);
    path.parent().map(std::fs::create_dir_all).transpose()?;
    gridloom::write_file(&path, &contents)?;
    cache.repo(repository).create_ref(&commit)?;
    Ok(path)
}
