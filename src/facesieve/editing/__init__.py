"""Making pictures from one image and its detections: covering, cropping and drawing."""
