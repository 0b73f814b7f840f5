"""Every kind of part that a model file can name. Importing a part registers it."""

import facesieve.classifiers.cell_network
import facesieve.classifiers.components
import facesieve.classifiers.dense
import facesieve.classifiers.ensembles
import facesieve.classifiers.neighbours
import facesieve.classifiers.sieve
import facesieve.classifiers.svm
import facesieve.classifiers.tables
import facesieve.classifiers.template
import facesieve.classifiers.verifier
import facesieve.classifiers.window_stage
import facesieve.features.census
import facesieve.features.edges
import facesieve.features.hog
import facesieve.features.projection
import facesieve.scan.clustering  # noqa: F401
