//! Builds small PDFs. Pages are 612 by 792 points, with the origin at the bottom left.

use std::io::Write;

use flate2::Compression;
use flate2::write::ZlibEncoder;

/// Object 1 is the catalog, 2 the page tree, and 3 the resources that all pages share.
#[derive(Default)]
pub struct PdfBuilder {
    objects: Vec<Vec<u8>>,
    pages: Vec<String>,
    resources: Vec<(&'static str, String)>,
    pub catalog: String,
    pub trailer: String,
}

/// Returns operators that draw `text` in Helvetica. The fonts `/Bold` and `/Mono` also exist.
pub fn draw_text(x: u32, y: u32, size: u32, text: &str) -> String {
    draw_text_in_font("Sans", x, y, size, text)
}

pub fn draw_text_in_font(font: &str, x: u32, y: u32, size: u32, text: &str) -> String {
    format!("BT /{font} {size} Tf {x} {y} Td ({text}) Tj ET\n")
}

/// Returns operators that draw `lines` at 10 points, downward from `y`.
pub fn draw_lines(x: u32, y: u32, lines: &[&str]) -> String {
    (0..).zip(lines).map(|(index, line)| draw_text(x, y - 12 * index, 10, line)).collect()
}

pub fn deflate(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

impl PdfBuilder {
    pub fn from_pages(pages: &[impl AsRef<str>]) -> Self {
        let mut pdf = Self::default();
        pages.iter().for_each(|content| pdf.add_page("", content.as_ref()));
        pdf
    }

    /// Returns a reference to the object.
    pub fn add_object(&mut self, body: impl Into<Vec<u8>>) -> String {
        self.objects.push(body.into());
        format!("{} 0 R", self.objects.len() + 3)
    }

    pub fn add_stream(&mut self, dictionary_entries: &str, data: impl AsRef<[u8]>) -> String {
        let head = format!("<<{dictionary_entries}/Length {}>>\nstream\n", data.as_ref().len());
        self.add_object([head.as_bytes(), data.as_ref(), b"\nendstream"].concat())
    }

    pub fn add_resource(&mut self, category: &'static str, name: &str, value: &str) {
        self.resources.push((category, format!("/{name} {value}")));
    }

    /// Adds a form XObject that `/name Do` draws.
    pub fn add_form(&mut self, name: &str, dictionary_entries: &str, content: &str) -> String {
        let dictionary_entries =
            format!("/Subtype/Form/BBox[0 0 612 792]/Resources 3 0 R{dictionary_entries}");
        let form = self.add_stream(&dictionary_entries, content);
        self.add_resource("XObject", name, &form);
        form
    }

    pub fn add_image(&mut self, name: &str, image: &image::GrayImage) {
        let (width, height) = image.dimensions();
        let dictionary_entries = format!(
            "/Subtype/Image/Width {width}/Height {height}/ColorSpace/DeviceGray\
             /BitsPerComponent 8/Filter/FlateDecode"
        );
        let image = self.add_stream(&dictionary_entries, deflate(image));
        self.add_resource("XObject", name, &image);
    }

    /// Adds Helvetica with a `ToUnicode` CMap whose body is `mapping`.
    pub fn add_mapped_font(&mut self, name: &str, mapping: &str) {
        let cmap = format!(
            "/CIDInit/ProcSet findresource begin 12 dict begin begincmap/CMapName/M def\n\
             1 begincodespacerange <00> <FF> endcodespacerange\n{mapping}\nendcmap end end"
        );
        let cmap = self.add_stream("", cmap);
        let font = format!("<</Type/Font/Subtype/Type1/BaseFont/Helvetica/ToUnicode {cmap}>>");
        self.add_resource("Font", name, &font);
    }

    pub fn add_page(&mut self, dictionary_entries: &str, content: &str) {
        let content = self.add_stream("", content);
        self.add_page_with_reference(dictionary_entries, &content);
    }

    pub fn add_page_with_reference(&mut self, dictionary_entries: &str, content: &str) {
        let page = format!(
            "<</Type/Page/Parent 2 0 R/Resources 3 0 R/Contents {content}{dictionary_entries}>>"
        );
        let page = self.add_object(page);
        self.pages.push(page);
    }

    fn format_resources(&self) -> String {
        let standard = [("Sans", "Helvetica"), ("Bold", "Helvetica-Bold"), ("Mono", "Courier")];
        let fonts = standard.map(|(name, base)| {
            let font = format!("/Type/Font/Subtype/Type1/BaseFont/{base}/Encoding/WinAnsiEncoding");
            ("Font", format!("/{name}<<{font}>>"))
        });
        let categories = ["Font", "XObject", "ExtGState", "Properties", "Pattern", "Shading"];
        let format_category = |category| {
            let entries = fonts.iter().chain(&self.resources).filter(|entry| entry.0 == category);
            format!("/{category}<<{}>>", entries.map(|entry| entry.1.as_str()).collect::<String>())
        };
        format!("<<{}>>", categories.map(format_category).concat())
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let (kids, count) = (self.pages.join(" "), self.pages.len());
        let fixed_objects = [
            format!("<</Type/Catalog/Pages 2 0 R{}>>", self.catalog),
            format!("<</Type/Pages/MediaBox[0 0 612 792]/Kids[{kids}]/Count {count}>>"),
            self.format_resources(),
        ];
        let objects = fixed_objects
            .iter()
            .map(String::as_bytes)
            .chain(self.objects.iter().map(Vec::as_slice));
        let (mut file, mut xref_entries) = (b"%PDF-1.7\n".to_vec(), String::new());
        for (number, body) in (1..).zip(objects) {
            xref_entries += &format!("{:010} 00000 n \n", file.len());
            file.extend([format!("{number} 0 obj\n").as_bytes(), body, b"\nendobj\n"].concat());
        }
        let (size, xref_offset, trailer_entries) =
            (self.objects.len() + 4, file.len(), &self.trailer);
        write!(
            file,
            "xref\n0 {size}\n0000000000 65535 f \n{xref_entries}\
             trailer\n<</Size {size}/Root 1 0 R{trailer_entries}>>\nstartxref\n{xref_offset}\n%%EOF\n"
        )
        .unwrap();
        file
    }
}
