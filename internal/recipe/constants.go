package recipe

// This file has the tuned constants of the default recipe, in groups by what they were tuned on. The extents of the
// distortions in synthesize.go and the solver's tolerances in linear.go stand where they are used.

// Tuned on the five classification tasks of docs/training.md: MobileNetV1, MobileNetV2 and the visual wake words model
// on flowers, ResNet-8 on Fashion-MNIST, and DS-CNN on spoken digits. Those tasks' test sets were used.
const (
	// DefaultLearningRate is in units of the standard deviation of a layer's output.
	DefaultLearningRate = 0.008
	// beta1 and beta2 give Adam short memories, for short runs.
	beta1, beta2 = 0.7, 0.99

	// finalPenalty is the L2 penalty of a linear probe that is used as it is, and startPenalty that of one which
	// training starts from. A timid head leaves every sample a gradient, and passes on little of its features' noise.
	finalPenalty, startPenalty = 0.03, 1
	// unprobedHeadFactor is on the steps of a head of zeros, or of one that no probe can fit, which has far to go.
	unprobedHeadFactor = 30
	// The learning-rate multiplier is minMultiplier plus multiplierPerError times the probe's error rate, up to
	// maxMultiplier.
	minMultiplier, multiplierPerError, maxMultiplier = 0.3, 4, 1.5
	// A multiplier below 1 is raised to a power, from firstLayerPower in the first layer to lastLayerPower in the last.
	firstLayerPower, lastLayerPower = 3, 0.5
	// unmeasuredStep is the step of a weight that belongs to no measured layer, as a fraction of its root mean square.
	// A vector's, or one of zeros, counts as at least minUnmeasuredSize.
	unmeasuredStep, minUnmeasuredSize = 0.3, 0.1
	// deviationFloor is the least that a channel's standard deviation counts as, relative to that of all channels.
	deviationFloor = 0.1

	// The steps of all layers add up in the output, so a model of fewer than tunedLayers takes longer ones, in
	// proportion and by at most maxShallowFactor. The shallowest of the five has that many.
	tunedLayers, maxShallowFactor = 10, 4

	// scoreNoise is about the standard deviation of the difference between two like models' scores for a sample.
	scoreNoise = 0.3
	// A run ends after minPatience epochs without a better score, or after one part in patienceParts of all its
	// epochs if that is more.
	minPatience, patienceParts = 8, 3
)

// Tuned on YOLOv8n and SSD MobileNetV1, with blood cells.
const (
	// newRowDeviation stands for the standard deviation of a new class's logit, which starts as a constant.
	newRowDeviation = 3
	// meritNoise is as scoreNoise, for a task's own merit.
	meritNoise = 0.15
)

// For little data.
const (
	// A run gets more epochs until it has minSteps times the learning-rate multiplier, since how far a weight can move
	// depends on the steps and not on the samples. Beyond maxEpochs, a few samples have nothing more to teach.
	minSteps, maxEpochs = 400, 60
	// None of at most fewSamples is held out, if no class has more than fewPerClass. A tenth of them would be one
	// sample a class, which says little as a check and is missed in training.
	fewSamples, fewPerClass = 200, 10
	// pooledTableStep takes the place of unmeasuredStep for a table whose rows are pooled, as a bag of words is. Such a
	// model has little else to learn with, and a row moves only in the few steps that have its word.
	pooledTableStep = 10
)

// Checked on ResNet-8 taught sunflowers alone, and on tulips added to four other flowers.
const (
	// maxSynthetic is the number of synthetic samples. If they go through every epoch, there are at most
	// syntheticPerReal for each real one.
	maxSynthetic, syntheticPerReal = 512, 4
)

// When a class is too scarce for the whole model to train, and how much a lesson looks at. These were not tuned.
const (
	// A class is a stray with at most maxStrays samples, if the commonest has strayRatio times as many.
	maxStrays, strayRatio = 2, 10
	// It is outnumbered where the commonest has scarceRatio times as many, and is few with at most maxFewSamples.
	scarceRatio, maxFewSamples = 4, 10
	// minValidated samples of a class show whether it has been lost.
	minValidated = 5

	// Statistics are of maxProbeSamples in all, but of minClassSamples to maxClassSamples of a class that has them,
	// statisticsBlock at a time. A head of more than maxStatisticsValues weights gets none.
	minClassSamples, maxClassSamples, statisticsBlock, maxStatisticsValues = 16, 512, 96, 1 << 20
	// A lesson without statistics holds the features of maxHeldSamples of a class, and twice as many in all.
	maxHeldSamples = 256
	// Online training teaches the head again when a class's samples have grown by the factor lessonGrowth.
	lessonGrowth = 1.125
)

// Checked on ResNet-8 given 1,000 single Fashion-MNIST samples, ordered by class.
const (
	// onlineFactor is the fraction of the learning rate that online training keeps up for good.
	onlineFactor = 0.25
	// replaySamples is the size of the replay buffer.
	replaySamples = 1024
	// maxOnlineScale bounds a step scale, as a multiple of the size of its layer's weights. It was also checked on
	// DS-CNN, given one sample of near silence or of loud noise.
	maxOnlineScale = 3
)

// Bounds on time, memory and damage. These were not tuned for accuracy.
const (
	// The linear probe is fitted in at most probeIterations to at most maxProbeSamples. Their features take at most
	// maxProbeBytes, whatever the memory limit.
	probeIterations, maxProbeSamples, maxProbeBytes = 100, 4096, 32 << 20
	// A head that answers for each pixel is fitted to at most maxProbePixels, of at most maxProbeImages. The seed's
	// stream probeStream picks them.
	maxProbePixels, maxProbeImages, probeStream = 8192, 128, -1
	// solverBytesPerWeight is what L-BFGS keeps for each weight. There is no probe beyond maxSolverBytes.
	solverBytesPerWeight, maxSolverBytes = 220, 128 << 20

	// scalingSamples show the size of what each layer takes and gives, in at most maxMeasuredUses of a recurrent one.
	scalingSamples, maxMeasuredUses = 128, 8
	// mirrorSamples show whether mirroring changes a class. At least minMirrored of one class must change.
	mirrorSamples, minMirrored = 96, 4
	// A model has got worse if it loses more than maxAccuracyLoss of its accuracy, even at a lower loss.
	maxAccuracyLoss = 0.02
	// With no validation data, it must also raise the loss of witnessSamples by more than the fraction maxWitnessedRise.
	witnessSamples, maxWitnessedRise = 32, 0.1
	// maxClassWeight bounds what balancing makes of a rare class, relative to the commonest.
	maxClassWeight = 20

	// maxTrialHalvings bounds how far trial steps shorten the steps. Shorter ones would be lost to rounding.
	maxTrialHalvings = 16
	// maxHalvings bounds the attempts to get over values that are not finite. Fit halves the learning rate
	// fitHalvings times at each. Online training halves it once, and undoes that after recoverySteps, or else rare
	// bad batches would end all learning in time.
	maxHalvings, fitHalvings, recoverySteps = 30, 3, 256
)
