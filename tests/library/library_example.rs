use fumehood::reader::View;
use fumehood::route::Request;
use fumehood::{Profile, Reader};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // First, before any thread: cells are built by running this binary again.
    fumehood::enter_cell_if_asked();
    tokio::runtime::Runtime::new()?.block_on(async {
        let reader = Reader::new(Profile::load(None, &[])?);
        let reading = reader.fetch(Request::url("example.com")).await?;
        println!("{}", reading.reply(&View::default())?.text);
        Ok(())
    })
}
