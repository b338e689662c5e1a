//! Makes an image one that every model API accepts, however many others are in the request.

use std::io::Cursor;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, ImageResult};
use imagesize::ImageType;

use crate::conversation::Image;

/// The largest image, in bytes of base64, as the Messages API counts it.
pub const MAX_BYTES: usize = 5_000_000;
/// The limit in a request with more than 20 images, which any conversation may come to.
const MAX_SIDE: u32 = 2000;
/// Scaling stops here, whatever the bytes.
const MIN_SIDE: u32 = 256;
const UNREADABLE: &str = "it is not a readable PNG, JPEG, GIF or WebP file";

/// Scales the image down to `max_bytes` and [`MAX_SIDE`], or says why it cannot be sent. An image
/// that fits keeps its bytes, but gets its true media type, because the APIs compare the declared
/// type with the bytes.
pub fn fit(image: Image, max_bytes: usize) -> Result<Image, &'static str> {
    let bytes = BASE64_STANDARD.decode(&image.base64).map_err(|_| UNREADABLE)?;
    let format = match imagesize::image_type(&bytes) {
        Ok(ImageType::Png) => ImageFormat::Png,
        Ok(ImageType::Jpeg) => ImageFormat::Jpeg,
        Ok(ImageType::Gif) => ImageFormat::Gif,
        Ok(ImageType::Webp) => ImageFormat::WebP,
        _ => return Err(UNREADABLE),
    };
    if image.base64.len() <= max_bytes && side_of(&bytes).ok_or(UNREADABLE)? <= MAX_SIDE {
        return Ok(Image { media_type: format.to_mime_type().to_owned(), ..image });
    }
    scaled(&bytes, format, max_bytes).map_err(|_| "it is too large, and could not be scaled down")
}

/// The longer side, in pixels.
fn side_of(bytes: &[u8]) -> Option<u32> {
    let size = imagesize::blob_size(bytes).ok()?;
    size.width.max(size.height).try_into().ok()
}

fn scaled(bytes: &[u8], format: ImageFormat, max_bytes: usize) -> ImageResult<Image> {
    let mut decoder = ImageReader::with_format(Cursor::new(bytes), format).into_decoder()?;
    // A few bytes can claim to be gigabytes of pixels.
    image::Limits::default().reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    let mut picture = DynamicImage::from_decoder(decoder)?;
    picture.apply_orientation(orientation);
    let mut side = picture.width().max(picture.height()).min(MAX_SIDE);
    // A screenshot stays sharp as a PNG, if that fits.
    let mut format = if format == ImageFormat::Jpeg { format } else { ImageFormat::Png };
    loop {
        if picture.width().max(picture.height()) > side {
            picture = picture.thumbnail(side, side);
        }
        let mut file = Cursor::new(Vec::new());
        picture.write_to(&mut file, format)?;
        let base64 = BASE64_STANDARD.encode(file.into_inner());
        if base64.len() <= max_bytes || side <= MIN_SIDE {
            return Ok(Image { media_type: format.to_mime_type().to_owned(), base64 });
        }
        if format == ImageFormat::Jpeg {
            side = side / 4 * 3;
        }
        format = ImageFormat::Jpeg;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Noise, which does not compress.
    fn png(width: u32, height: u32) -> Image {
        let mut pixels = vec![0; (width * height * 4) as usize];
        blake3::Hasher::new().finalize_xof().fill(&mut pixels);
        let picture =
            DynamicImage::from(image::RgbaImage::from_raw(width, height, pixels).unwrap());
        let mut file = Cursor::new(Vec::new());
        picture.write_to(&mut file, ImageFormat::Png).unwrap();
        Image { media_type: "image/png".into(), base64: BASE64_STANDARD.encode(file.into_inner()) }
    }

    #[test]
    fn an_image_that_fits_is_left_alone() {
        assert_eq!(fit(png(2000, 4), MAX_BYTES), Ok(png(2000, 4)));
    }

    #[test]
    fn an_image_with_too_long_a_side_is_scaled_as_a_png() {
        for wide in [png(2048, 10), png(1, 9000)] {
            let fitted = fit(wide, MAX_BYTES).unwrap();
            let side = side_of(&BASE64_STANDARD.decode(&fitted.base64).unwrap());
            assert_eq!((side, &*fitted.media_type), (Some(2000), "image/png"));
        }
    }

    #[test]
    fn an_image_with_too_many_bytes_becomes_a_smaller_jpeg() {
        let heavy = fit(png(600, 400), 60_000).unwrap();
        assert!(heavy.base64.len() <= 60_000, "{} bytes", heavy.base64.len());
        assert_eq!(heavy.media_type, "image/jpeg");
    }

    #[test]
    fn a_header_that_claims_a_huge_image_is_refused() {
        let base64 =
            BASE64_STANDARD.encode(b"GIF89a\xff\xff\xff\xff\0\0\0,\0\0\0\0\xff\xff\xff\xff\0;");
        assert!(fit(Image { media_type: "image/gif".into(), base64 }, MAX_BYTES).is_err());
    }
}
