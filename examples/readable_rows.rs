//! Writes the training data for `training/readable.py`: the blocks of each page, from the browser
//! and from static parsing. Arguments: a data directory, then URLs on 127.0.0.1. A page is fetched
//! only if the directory has no trees for it. With no URL, the program renders Markdown from the
//! probabilities in the directory's `ratings/`.

use std::error::Error;
use std::fs;
use std::path::Path;

use fumehood::internal::extract::{
    build_training_rows, parse_html, render_markdown_with_probabilities,
};
use fumehood::internal::fetch::{self, Caller, ContentMode, DocumentBody, FetchContext, Request};
use fumehood::internal::model::tree::Tree;
use fumehood::{Profile, enter_cell_if_asked};

type ExampleResult<T = ()> = Result<T, Box<dyn Error>>;
/// The page title, the browser's tree and the statically parsed tree.
type PageTrees = (String, Tree, Tree);

fn main() -> ExampleResult {
    enter_cell_if_asked();
    let mut arguments = std::env::args().skip(1);
    let data_directory = arguments.next().ok_or("usage: readable_rows DATA_DIRECTORY [URL...]")?;
    if arguments.len() == 0 {
        return render_rated_pages(Path::new(&data_directory));
    }
    let mut profile = Profile::default();
    profile.allow_private("127.0.0.1")?;
    tokio::runtime::Runtime::new()?.block_on(async {
        let context = FetchContext::new(profile.into());
        for url in arguments {
            if let Err(error) =
                write_training_rows(&context, &url, Path::new(&data_directory)).await
            {
                eprintln!("{url}: {error}");
            }
        }
    });
    Ok(())
}

async fn write_training_rows(
    context: &FetchContext,
    url: &str,
    data_directory: &Path,
) -> ExampleResult {
    let page_name = url.rsplit('/').next().unwrap_or_default();
    let write_json = |subdirectory: &str, bytes: &[u8]| {
        fs::create_dir_all(data_directory.join(subdirectory))?;
        fs::write(data_directory.join(format!("{subdirectory}/{page_name}.json")), bytes)
    };
    let trees_path = data_directory.join(format!("trees/{page_name}.json"));
    if !trees_path.exists() {
        write_json("trees", &serde_json::to_vec(&fetch_trees(context, url).await?)?)?;
    }
    let (title, browser_tree, static_tree): PageTrees =
        serde_json::from_slice(&fs::read(trees_path)?)?;
    write_json("browser", &serde_json::to_vec(&build_training_rows(&browser_tree, &title))?)?;
    Ok(write_json("static", &serde_json::to_vec(&build_training_rows(&static_tree, &title))?)?)
}

async fn fetch_trees(context: &FetchContext, url: &str) -> ExampleResult<PageTrees> {
    let request = Request { mode: ContentMode::Raw, caller: Caller::User, ..Request::url(url) };
    let page = fetch::fetch_document(context, &request).await?;
    let (DocumentBody::Tree(tree), Some(source)) = (page.body, &page.source) else {
        return Err("the response is not an HTML page".into());
    };
    Ok((page.title, tree, parse_html(source, Some(&page.url), context.profile.limits.nodes)?.tree))
}

fn render_rated_pages(data_directory: &Path) -> ExampleResult {
    for entry in fs::read_dir(data_directory.join("ratings"))? {
        let entry = entry?;
        let probabilities: Vec<f32> = serde_json::from_slice(&fs::read(entry.path())?)?;
        let trees_json = fs::read(data_directory.join("trees").join(entry.file_name()))?;
        let (title, tree, _): PageTrees = serde_json::from_slice(&trees_json)?;
        let output_path =
            data_directory.join("markdown").join(entry.file_name()).with_extension("md");
        fs::write(output_path, render_markdown_with_probabilities(&tree, &title, &probabilities))?;
    }
    Ok(())
}
