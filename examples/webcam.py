"""Show a webcam's picture with the faces hidden; any key quits. It needs OpenCV: pip install opencv-python

A live picture has no later frames to learn from, so a face that is missed shows at once. For recordings, use
`facesieve blur`, which closes such gaps.
"""

import cv2
import numpy as np

import facesieve

facesieve.warmup()
camera = cv2.VideoCapture(0)
if not camera.isOpened():
    raise SystemExit("no camera was found")
while (frame := camera.read()[1]) is not None:
    faces = facesieve.detect(frame, channels="bgr", threshold=0.2)
    hidden = facesieve.blur(frame, faces, channels="bgr")  # A PIL image, so in RGB.
    cv2.imshow("facesieve", cv2.cvtColor(np.asarray(hidden), cv2.COLOR_RGB2BGR))
    if cv2.waitKey(1) != -1:
        break
camera.release()
